"""The figures of docs/performance.md, measured on the installed product. Linux only."""
