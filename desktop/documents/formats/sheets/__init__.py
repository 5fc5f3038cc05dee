"""Readers of XLSX, XLS and ODS, which give typed cells, and the layout of those cells as text."""
