import csv
import io

import httpx

from agent_reach import Code, InvalidInput
from agent_reach.plugins import Connector, Failure, Job, RawResult, Send
from reach_csv.endpoint import CsvEndpoint

LARGEST_FILE_BYTES = 1_000_000


class CsvConnector(Connector[CsvEndpoint]):
    def prepare(self, job: Job[CsvEndpoint]) -> Send:
        column = job.endpoint.column
        if not isinstance(wanted := job.call.arguments.get(column), str):
            raise InvalidInput(f'{job.name} needs the text "{column}".')
        fetch = self.sender.prepare(job, httpx.Request("GET", job.endpoint.url))

        async def attempt() -> RawResult | Failure:
            answer = await fetch()
            if isinstance(answer, Failure):
                return answer
            if len(answer.body) > LARGEST_FILE_BYTES:
                return Failure(Code.TOO_LARGE, f"The file of {job.name} is over 1 MB.", blame="neither")
            table = csv.DictReader(io.StringIO(answer.body.decode("utf-8-sig", "replace"), newline=""))
            if column not in (table.fieldnames or ()):
                return Failure(Code.UPSTREAM_ERROR, f'The file of {job.name} has no column "{column}".')
            return RawResult.json([row for row in table if row[column] == wanted])

        return attempt

    async def probe(self, job: Job[CsvEndpoint]) -> RawResult | Failure:
        return await self.sender.send(job, httpx.Request("HEAD", job.endpoint.url))
