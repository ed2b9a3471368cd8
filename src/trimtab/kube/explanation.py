"""What `trimtab why` answers with, whatever the kind."""

from __future__ import annotations

from trimtab.kube.model import Model
from trimtab.kube.text import printable


class Section(Model):
    title: str
    lines: tuple[str, ...]

    @classmethod
    def of(cls, title: str, lines: list[str], most: int = 10) -> tuple[Section, ...]:
        """None at all if there is nothing to say."""
        more = [f"and {len(lines) - most} more"] if len(lines) > most else []
        return (cls(title=title, lines=(*lines[:most], *more)),) if lines else ()


class Explanation(Model):
    subject: str
    """Such as `Job team-a/train`."""
    state: str
    """One word, for scripts."""
    summary: str
    sections: tuple[Section, ...] = ()
    caveats: tuple[str, ...] = ()
    """What could not be looked at, and so may make the answer incomplete."""

    def text(self) -> str:
        """Safe for a terminal. A line break in somebody's message cannot pass for a line of ours."""
        lines = [f"{self.subject}: {self.state}", self.summary]
        for section in (*self.sections, *Section.of("Not seen", list(self.caveats))):
            lines += ["", f"{section.title}:", *(f"  {line}" for line in section.lines)]
        return "\n".join(printable(line).replace("\n", "\\n") for line in lines)
