"""Helpers for black-box tests of `tpgr serve`."""
