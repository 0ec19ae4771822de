"""Why an outcome varies, is unusual in one row, or moved; and which mechanisms changed."""
