from tests.support.programs import claude_code

__all__ = ["claude_code"]
