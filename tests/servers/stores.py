"""As much of the Hub and of S3 as reading takes."""

import json
import re
from pathlib import Path
from urllib.parse import parse_qs, quote, urlsplit

from tests.servers.web import Files


class Hub(Files):
    """The repository org/model. Each commit is a folder, `head` is main's, and `cdn` serves the files."""

    def route(self):
        asked = re.fullmatch(
            r"(?:api/models/)?org/model(?:/(revision|tree|resolve)/(refs/pr/1|[^/]+)/?(.*))?", self.name
        )
        if not asked or not self.server.head:
            self.answer(401, {"X-Error-Code": "RepoNotFound"})
            return
        verb, revision, name = asked.groups()
        commit = self.server.head if revision in (None, "main", "refs/pr/1") else revision
        if not Path(commit).is_dir():
            self.answer(404, {"X-Error-Code": "RevisionNotFound"})
        elif verb in (None, "revision"):
            self.answer(200, {}, json.dumps({"id": "org/model", "sha": commit}).encode())
        elif not Path(commit, name).exists():
            self.answer(404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit})
        elif verb == "resolve":
            self.answer(
                302, {"Location": f"{self.server.cdn.url}/{commit}/{quote(name)}", "X-Repo-Commit": commit}
            )
        else:
            listed = [
                {
                    "type": "file" if path.is_file() else "directory",
                    "path": path.relative_to(commit).as_posix(),
                    "size": path.stat().st_size,
                    "oid": commit,
                }
                for path in Path(commit, name).iterdir()
            ]
            self.answer(200, {}, json.dumps(listed).encode())


class S3(Files):
    """Each folder is a bucket. Listings show a folder's own marker, as after making it in a web console."""

    def do_HEAD(self):
        self.do_GET()

    def route(self):
        query = parse_qs(urlsplit(self.path).query)
        if "list-type" not in query:
            super().route()
            return
        prefix = query.get("prefix", [""])[0]
        folder, entries = Path(self.name, prefix), []
        if folder.is_dir():
            entries.append(f"<Contents><Key>{prefix}</Key><Size>0</Size></Contents>")
            for path in folder.iterdir():
                status = path.stat()
                entries.append(
                    f"<Contents><Key>{prefix}{path.name}</Key><Size>{status.st_size}</Size>"
                    f'<ETag>"{status.st_mtime_ns}"</ETag></Contents>'
                )
        listing = (
            f"<ListBucketResult><KeyCount>{len(entries)}</KeyCount>{''.join(entries)}</ListBucketResult>"
        )
        self.answer(200, {}, listing.encode())
