"""Reading and writing: stores, other programs' formats, safe outputs and report pages."""
