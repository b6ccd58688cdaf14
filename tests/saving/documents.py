"""Taking a .nd file apart and putting it together, as the manual describes it and without nd."""

import io
import json
import zipfile


def unpack(contents):
    with zipfile.ZipFile(io.BytesIO(contents)) as archive:
        return json.loads(archive.read("nd.json")), archive.read("weights.bin")


def pack(document, weights, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(file := io.BytesIO(), "w", compression) as archive:
        archive.writestr("nd.json", document if isinstance(document, str) else json.dumps(document))
        archive.writestr("weights.bin", weights)
    return file.getvalue()
