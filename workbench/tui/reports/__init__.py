"""Functions that turn results into the documents that full-screen dialogs show. None of them runs anything."""
