"""Readers for the files that users bring. Import the module that you need: some of them load Arrow."""
