"""Reads the archive of `hone doctor --full`."""

import json
import tarfile


class Report:
    def __init__(self, path):
        with tarfile.open(path, "r:gz") as archive:
            self.members = archive.getmembers()
            self.files = {m.name.removeprefix("hone-doctor/"): archive.extractfile(m).read() for m in self.members}
        self.json = json.loads(self.files["report.json"])
        self.summary = self.files["summary.txt"].decode()

    def rows(self, **wanted):
        """Retries are left out, unless `without` asks for them."""
        wanted = {"without": "", **wanted}
        return [row for row in self.json["rows"] if all(row[key] == value for key, value in wanted.items())]

    def passed(self, device):
        """The steps of which some part has."""
        return {row["step"] for row in self.rows(device=device, result="ok")}
