"""Takes a checkpoint apart, and puts it together with checksums that fit whatever was changed.

It follows docs/checkpoints.md, and shares no code with the reader.
"""

import hashlib
import json
import struct

import numpy as np
import zstandard

DTYPES = {"BOOL": "?", "F16": "f2", "F32": "f4", "F64": "f8"}
DTYPES |= {f"{kind}{8 * size}": f"{kind.lower()}{size}" for kind in "IU" for size in (1, 2, 4, 8)}
_CODES = {np.dtype(dtype): code for code, dtype in DTYPES.items()}
_SEGMENT = struct.Struct("<8sIQII32s")


class Forgery:
    """Change `manifest`, `outlines`, `arrays`, `segments` or `claims`, and then `write`."""

    def __init__(self, folder):
        self.manifest = json.loads((folder / "manifest.json").read_text())
        self.outlines, self.arrays = {}, {}
        self.claims = {}  # (part, array): what the file's header says in place of the truth
        for part, record in self.manifest.pop("parts").items():
            self.outlines[part], self.arrays[part] = _read_part(folder / record["file"])
        self.segments = {path.name: _read_segment(path) for path in sorted(folder.glob("*.cold"))}

    def state(self, part):
        """The entries of a part that is a dict."""
        return self.outlines[part]["dict"]

    def write(self, folder):
        folder.mkdir(parents=True)
        files = {name: _put(folder, name, _segment(**s)) for name, s in self.segments.items()}
        for _, table, key in places(self.outlines):
            if isinstance(node := table[key], dict) and str(node.get("file")) in files:
                node.update(files[node["file"]])
        parts = {
            part: _put(folder, f"{part}-{'0' * 16}.part.safetensors", self._part(part))
            for part in self.outlines
        }
        manifest = {"parts": parts} | {k: v for k, v in self.manifest.items() if k != "checksum"}
        manifest["checksum"] = hashlib.sha256(_compact(manifest).encode()).hexdigest()
        (folder / "manifest.json").write_text(json.dumps(manifest))
        return folder

    def _part(self, part):
        header, data = {"__metadata__": {"outline": _compact({"root": self.outlines[part]})}}, b""
        for name, array in self.arrays[part].items():
            ends = [len(data), len(data) + array.nbytes]
            truth = {"dtype": _CODES[array.dtype], "shape": array.shape, "data_offsets": ends}
            header[name] = truth | self.claims.get((part, name), {})
            data += array.tobytes()
        text = _compact(header).encode()
        return len(text).to_bytes(8, "little") + text + data


def places(tree, where=""):
    """Each value within `tree`, as its dotted name, its container and its key."""
    for key in list(tree) if isinstance(tree, dict) else range(len(tree)):
        yield f"{where}.{key}", tree, key
        if isinstance(tree[key], dict | list):
            yield from places(tree[key], f"{where}.{key}")


def _compact(document):
    return json.dumps(document, separators=(",", ":"))


def _put(folder, name, data):
    (folder / name).write_bytes(data)
    return {"file": name, "size": len(data), "sha256": hashlib.sha256(data).hexdigest()}


def _read_part(path):
    data = path.read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    header, arrays = json.loads(data[8:start]), {}
    outline = json.loads(header.pop("__metadata__")["outline"])["root"]
    for name, entry in header.items():
        own = bytearray(data[start:][slice(*entry["data_offsets"])])
        arrays[name] = np.frombuffer(own, DTYPES[entry["dtype"]]).reshape(entry["shape"])
    return outline, arrays


def _read_segment(path):
    """`frames` are the inflated blocks, and last the links."""
    data = path.read_bytes()
    _, version, start, rows, block_rows, _ = _SEGMENT.unpack_from(data)
    places = np.frombuffer(data, "<u2", rows, _SEGMENT.size).copy()
    offsets = np.frombuffer(data, "<u8", -(-rows // block_rows) + 1, _SEGMENT.size + 2 * rows)
    ends = [*offsets[1:], len(data)]
    frames = [zstandard.decompress(data[a:b]) for a, b in zip(offsets, ends, strict=True)]
    fields = {"version": version, "start": start, "rows": rows, "block_rows": block_rows}
    return {"fields": fields, "places": places, "frames": frames, "offsets": {}}


def _segment(fields, places, frames, offsets):
    """`offsets` has those that are to be wrong, by their number."""
    frames = list(map(zstandard.ZstdCompressor(write_checksum=True).compress, frames))
    first = _SEGMENT.size + places.nbytes + 8 * len(frames)
    starts = np.cumsum([first, *map(len, frames[:-1])]).astype("<u8")
    for number, offset in offsets.items():
        starts[number] = offset
    body = b"".join([places.tobytes(), starts.tobytes(), *frames])
    return _SEGMENT.pack(b"RLKCOLD\n", *fields.values(), hashlib.sha256(body).digest()) + body
