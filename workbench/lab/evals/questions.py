"""Questions to try on an agent, taken from its tests."""

from contextlib import suppress
from pathlib import Path

from workbench.agent.files import BrokenFile
from workbench.errors import InputError
from workbench.lab.evals.case import case_files, read_case


def questions_in_tests(folder: Path, limit: int) -> list[str]:
    """The first message of each test. A test that cannot be read gives none: running the tests names it."""
    questions: list[str] = []
    with suppress(InputError):  # there are no tests
        for path in case_files(folder).values():
            with suppress(BrokenFile):
                case = read_case(folder, path)
                if not case.files and case.messages[0] not in questions:
                    questions.append(case.messages[0])
            if len(questions) == limit:
                break
    return questions
