"""Reference implementations and generated inputs that the tests share."""
