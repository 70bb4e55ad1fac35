"""Telling a file's format from its name and its first bytes."""

import re
from pathlib import Path
from typing import Literal

from ...errors import LogError

Format = Literal["text", "parquet", "workbook", "json lines"]

_CONVERT = "save its table as CSV or Parquet"
_LOAD = f"load it in Python and give read_log a frame or a dict, or {_CONVERT}"
_UNPACK = "unpack it, or pack it with gzip"
_RESAVE = "save it as .xlsx with no password, or as CSV"
# Each signature holds bytes or words that no table of text begins with.
_UNREADABLE = [
    (rb"MATLAB \d\.\d MAT-file", "a MATLAB file", _LOAD),
    (rb"\x89HDF", "an HDF5 file", _LOAD),
    (rb"CDF[\x01\x02\x05]", "a NetCDF file", _LOAD),
    (rb"\x80[\x02-\x05]", "a pickle", _LOAD),
    (rb"\x93NUMPY", "a NumPy array", _LOAD),
    (rb"(?s)PK\x03\x04.{26}[^\0]*\.npy", "a NumPy archive", _LOAD),
    (rb"ARROW1\0|FEA1\0", "a Feather or Arrow file", _LOAD),
    (rb"ORC[\0-\x08\x11]", "an ORC file", _LOAD),
    (rb"Obj\x01", "an Avro file", _LOAD),
    (rb"TDSm[\0-\xff]\0", "a TDMS file", _LOAD),
    (rb"<stata_dta>", "a Stata file", _LOAD),
    (rb"\$FL[23]@", "an SPSS file", _LOAD),
    (rb"\0{12}\xc2\xea\x81\x60", "a SAS file", _LOAD),
    (rb"SQLite format 3\0", "an SQLite database", _CONVERT),
    (rb"(?s).{8}DUCK.\0", "a DuckDB database", _CONVERT),
    (rb"%PDF-\d", "a PDF document", _CONVERT),
    (rb"(?i)\s*<(\?xml|!doctype html|html)", "an XML or HTML document", _CONVERT),
    (rb"\x89PNG|\xff\xd8\xff", "a picture", _CONVERT),
    (rb"\xd0\xcf\x11\xe0", "an old or encrypted Office file", _RESAVE),
    (rb"(?s)PK\x03\x04.{26}mimetype", "an OpenDocument file", _RESAVE),
    (rb"(?s)PK\x03\x04.{26}(\[Content_Types|_rels|docProps|xl/)", "an Office file", _RESAVE),
    (rb"PK\x03\x04|PK\x05\x06", "a zip archive", _UNPACK),
    (rb"(?s).{257}ustar(\0|  \0)", "a tar archive", _UNPACK),
    (rb"7z\xbc\xaf", "a 7-Zip archive", _UNPACK),
    (rb"\x28\xb5\x2f\xfd", "packed with zstd", _UNPACK),
    (rb"BZh\d1AY&SY", "packed with bzip2", _UNPACK),
    (rb"\xfd7zXZ", "packed with xz", _UNPACK),
    (rb"\x04\x22\x4d\x18", "packed with LZ4", _UNPACK),
]
_TWO_JSON_LINES = re.compile(rb'\{\s*".*\}\s*\n\{\s*"')


def format_of(path: Path) -> Format:
    with path.open("rb") as file:
        start = file.read(4096)
    name = path.name.lower()
    if name.endswith((".xlsx", ".xlsm")) and start.startswith(b"PK\x03\x04"):
        return "workbook"
    if name.endswith((".parquet", ".pq")) or start.startswith(b"PAR1\x15"):
        return "parquet"
    if start.startswith(b"\x1f\x8b") and not name.endswith(".gz"):
        raise LogError(f"{path} is packed with gzip: if it holds text, add .gz to its name")
    if name.endswith((".tar.gz", ".xlsx.gz", ".parquet.gz", ".pkl.gz")):
        raise LogError(f"{path} is not packed text: unpack it")
    for signature, kind, way_out in _UNREADABLE:
        if re.match(signature, start):
            raise LogError(f"{path} is {kind}, which tempdiff does not read: {way_out}")
    is_json = name.removesuffix(".gz").endswith((".jsonl", ".ndjson", ".json"))
    return "json lines" if is_json or _TWO_JSON_LINES.match(start) else "text"
