from typing import Literal

from agent_reach.plugins import Importer, Plugin, Url, WebEndpoint


class CsvEndpoint(WebEndpoint):
    """The rows of a CSV file whose `column` holds the value of the argument of that name."""

    type: Literal["csv"]
    url: Url
    column: str

    plugin = Plugin(
        connector="reach_csv.connector:CsvConnector",
        importer=Importer(source_type="csv", load="reach_csv.importer:load", help="Import a CSV file's columns."),
        server_fields={"url"},
    )

    @property
    def only_reads(self) -> bool:
        return True
