"""From rows to mergeable statistics: the only code that reads every row."""
