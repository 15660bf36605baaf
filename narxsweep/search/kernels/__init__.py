"""The compiled parts that several searches share."""
