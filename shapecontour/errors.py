"""The one error that a user's mistake raises."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import NamedTuple, ParamSpec, TypeAlias, TypeVar

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class Option(NamedTuple):
    """A setting that is a way out of an error. Each front end says how it is set there, if it has it at all."""

    name: str
    """The keyword of the Python call, which is also the command's name for the parsed option."""
    purpose: str
    """Completes "To ...", like "replace it"."""
    example: object = True


Wording: TypeAlias = Callable[[Option], str]
"""Says how to set an option, like "pass overwrite=True"; or nothing, if the front end lacks it."""


def as_keyword(option: Option) -> str:
    return f"pass {option.name}={option.example!r}"


class InputError(Exception):
    """Input that cannot be used.

    `cause` names the file and what is wrong with it. `remedy` is advice that holds in every front end, and `option` is
    a further way out that only some of them may offer.
    """

    def __init__(self, cause: str, remedy: str = "", option: Option | None = None) -> None:
        super().__init__(cause, remedy, option)
        self.cause, self.remedy, self.option = cause, remedy, option
        self._keywords: Collection[str] = ()

    def __str__(self) -> str:
        return self.worded(lambda option: as_keyword(option) if option.name in self._keywords else "")

    def worded(self, wording: Wording) -> str:
        how = wording(self.option) if self.option else ""
        way_out = f"To {self.option.purpose}, {how}." if self.option and how else ""
        return " ".join(filter(None, (self.cause, self.remedy, way_out)))

    def with_cause(self, cause: str) -> InputError:
        return InputError(cause, self.remedy, self.option)


@contextmanager
def within(context: str) -> Iterator[None]:
    """Puts `context`, such as which case it was, ahead of the cause of any refusal."""
    try:
        yield
    except InputError as error:
        raise error.with_cause(f"{context} {error.cause}") from error


@contextmanager
def known_as(option: str, name: str) -> Iterator[None]:
    """For a job that has several of one option, such as a series for each scan."""
    try:
        yield
    except InputError as error:
        if error.option and error.option.name == option:
            error.option = error.option._replace(name=name)
        raise


@contextmanager
def worded_by(wording: Wording) -> Iterator[None]:
    """For a job whose settings are not its own keywords, as those of a study's plan are not."""
    try:
        yield
    except InputError as error:
        raise InputError(error.cause, error.worded(wording).removeprefix(error.cause).strip()) from error


@contextmanager
def called_as(function: Callable[..., object]) -> Iterator[None]:
    """In Python, a refusal names an option only if the function that the user called takes it."""
    try:
        yield
    except InputError as error:
        error._keywords = tuple(inspect.signature(function).parameters)
        raise


def public(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Marks a function that users call, so that its refusals name its own keywords."""

    @functools.wraps(function)
    def call(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        with called_as(function):
            return function(*arguments, **options)

    return call
