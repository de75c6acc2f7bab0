"""The period that an audit covers, and the one before it."""

import datetime
from collections.abc import Sequence
from typing import NamedTuple

from sonoskill_models.assessment.audit.rows import ExamRows

_DAY = datetime.timedelta(days=1)


class Period(NamedTuple):
    """Both ends are included. None is an open end."""

    since: datetime.date | None = None
    until: datetime.date | None = None

    def select_exams(self, exams: Sequence[ExamRows]) -> list[ExamRows]:
        """Return the `exams` in the period. An undated exam is only in an unbounded period."""
        if self == Period():
            return list(exams)
        since, until = self.since or datetime.date.min, self.until or datetime.date.max
        return [exam for exam in exams if exam.date and since <= exam.date <= until]

    def compute_previous(self, exams: Sequence[ExamRows]) -> Period | None:
        """Return the period of the same length that ends the day before `since`, if that is set.

        Whole calendar months are preceded by as many months. An open end is the last of `exams`.
        """
        if not (since := self.since):
            return None
        until = self.until or max([since, *(exam.date for exam in exams if exam.date)])
        if since.day == (until + _DAY).day == 1:
            first_month, last_month = (12 * date.year + date.month - 1 for date in (since, until))
            year, month_index = divmod(2 * first_month - last_month - 1, 12)
            return Period(datetime.date(year, month_index + 1, 1), since - _DAY)
        return Period(since - (until - since) - _DAY, since - _DAY)

    def __str__(self) -> str:
        if self.since and self.until:
            return f"{self.since} to {self.until}"
        return f"from {self.since}" if self.since else f"up to {self.until}" if self.until else ""
