"""Result tables as text and as charts."""
