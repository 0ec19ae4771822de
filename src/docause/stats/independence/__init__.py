"""Tests of independence, for each kind of table."""
