"""What can be wrong with a file."""


class FileError(Exception):
    def __init__(self, cause: str, fix: str) -> None:
        super().__init__(cause, fix)
        self.cause, self.fix = cause, fix

    def __str__(self) -> str:
        return f"error: {self.cause}\n  = fix: {self.fix}"
