"""The terminal application."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Sequence
from typing import ClassVar

from rich.text import Text
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import DataTable, Footer, Static

from trimtab import KubeError, UsageError
from trimtab.cli.top.panels import Panel, Reading
from trimtab.cli.top.rows import Row, Why, text

BORDER_LINES = 2
REST_FACTOR = 4
"""A panel rests this many times as long as its reading took, which spares a large cluster."""


class Table(DataTable[Text]):
    def __init__(self, panel: Panel, interval: float) -> None:
        super().__init__(cursor_type="row", cursor_foreground_priority="renderable")
        self._panel, self._interval = panel, interval
        self._shown: list[Row] = []
        self.border_title = panel.title

    def on_mount(self) -> None:
        self._show(Reading([], "reading"))
        self.run_worker(self._follow())

    def on_data_table_row_selected(self, event: DataTable.RowSelected) -> None:
        if why := self._shown[event.cursor_row].why:
            self.app.push_screen(Answer(why))

    async def _follow(self) -> None:
        while True:
            began = time.monotonic()
            try:
                self._show(await self._panel.read())
                self.remove_class("stale")
            except (KubeError, UsageError) as error:
                self._show(Reading(self._shown, f"not current: {error}"))
                self.add_class("stale")
            await asyncio.sleep(max(self._interval, REST_FACTOR * (time.monotonic() - began)))

    def _show(self, reading: Reading) -> None:
        self.border_subtitle = text(reading.remark or ("" if reading.rows else "none"))
        self.show_header = bool(reading.rows)
        # An automatic height can miss rows that arrive during a layout, and then hides them.
        self.styles.height = self.show_header + len(reading.rows) + BORDER_LINES
        before, self._shown = self._shown, reading.rows
        if [row.cells for row in before] == [row.cells for row in reading.rows]:
            return
        cursor, scrolled = self.cursor_row, self.scroll_offset
        keys = [row.key for row in reading.rows]
        if before and before[cursor].key in keys:
            cursor = keys.index(before[cursor].key)
        self.clear(columns=True).add_columns(*self._panel.columns)
        self.add_rows(row.cells for row in reading.rows)
        self.move_cursor(row=cursor, scroll=False)
        self.call_after_refresh(self.scroll_to, *scrolled, animate=False)


class Answer(ModalScreen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,enter,q", "dismiss", "Back")]

    def __init__(self, why: Why) -> None:
        super().__init__()
        self._why = why

    def compose(self) -> ComposeResult:
        with VerticalScroll():
            yield Static("Looking into it", id="answer")
        yield Footer()

    def on_mount(self) -> None:
        self.run_worker(self._ask())

    async def _ask(self) -> None:
        try:
            answer = Text((await self._why()).text())
            answer.highlight_regex(r"\A.*|(?m:^\S.*:$)", "bold")
        except (KubeError, UsageError) as error:
            answer = text(error, "red")
        self.query_one("#answer", Static).update(answer)


class Top(App[None]):
    ENABLE_COMMAND_PALETTE = False
    BINDINGS: ClassVar[list[BindingType]] = [Binding("q", "quit", "Quit")]
    CSS = """
    #server { color: $text-muted; padding: 0 1; }
    Table { max-height: 40vh; border: round $panel-lighten-2; background: $background;
            border-title-color: $text; border-subtitle-color: $text-muted; scrollbar-size: 0 1; }
    Table:focus { border: round $primary; background-tint: transparent; }
    Table.stale { border: round $error; border-subtitle-color: $error; }
    Table > .datatable--header { background: $background; color: $text-muted; background-tint: transparent; }
    Table > .datatable--cursor { background: transparent; text-style: none; }
    Table:focus > .datatable--cursor { background: $primary 40%; text-style: none; }
    Answer { align: center middle; }
    Answer > VerticalScroll { width: 90%; height: auto; max-height: 85%; padding: 0 1; border: round $primary; }
    """

    def __init__(self, panels: Sequence[Panel], server: str, interval: float) -> None:
        super().__init__()
        self._panels, self._server, self._interval = panels, server, interval

    def compose(self) -> ComposeResult:
        yield Static(text(f"trimtab top   {self._server}   Tab: next panel   Enter: why   q: quit"), id="server")
        for panel in self._panels:
            yield Table(panel, self._interval)
