"""Runs a query on the chat's tables. Each has a process of its own, which Stop ends."""

from backends.protocol.cancel import CancelToken
from backends.protocol.failure import HomespunError
from desktop.common.text_input import well_formed
from desktop.documents.reader import FileReader
from desktop.documents.table_loader import ChatTables, tables_in
from desktop.documents.tables import wording
from desktop.tools.provider import ToolContext, ToolOutput

_MOST_COLUMNS_NAMED = 200


def run_query(query: str, context: ToolContext, cancel: CancelToken) -> ToolOutput:
    attached = [(part, documents.tables) for part, documents in context.attachments]
    tables = tables_in(attached, cancel)
    try:
        with FileReader() as reader:
            answer = reader.query(well_formed(query), tables.all, cancel)
    except HomespunError as error:
        if error.failure.kind == "storage":  # so that the next call loads them afresh
            for part, loader in attached:
                loader.forget(part)
        reason = f"{error.failure.message} {error.failure.remedy}".strip()
        return ToolOutput(f"{reason}\n{_listing(tables)}", failed=True)
    return ToolOutput(wording.result(answer, context.longest_result), table=answer.table)


def _listing(tables: ChatTables) -> str:
    names = [wording.signature(each, _MOST_COLUMNS_NAMED) for each in tables.all]
    heading = "The tables are:" if names else "No table is attached."
    return "\n".join([*tables.problems, heading, *names])
