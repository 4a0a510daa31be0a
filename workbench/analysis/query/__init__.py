"""The query language that breakpoints, search and test expectations share."""

from workbench.analysis.query.parsing import split_words, word_for
from workbench.analysis.query.queries import Query
from workbench.analysis.query.terms import QuerySubject, QueryTerm, meta_of
from workbench.analysis.query.values import argument_text, as_text, call_text

__all__ = [
    "Query",
    "QuerySubject",
    "QueryTerm",
    "argument_text",
    "as_text",
    "call_text",
    "meta_of",
    "split_words",
    "word_for",
]
