"""Writes a neural text embedding of each item, for `tpgr train --vectors`.

Usage: python embed_titles.py ITEMS.csv VECTORS.csv

ITEMS.csv has a header, and the item id in its first column. The other columns form the text.
It needs `pip install sentence-transformers`, and downloads a 90 MB model from Hugging Face on first use.
"""

import csv
import sys
from pathlib import Path

from sentence_transformers import SentenceTransformer

with Path(sys.argv[1]).open(encoding="utf-8", newline="") as items_file:
    _, *rows = csv.reader(items_file)

model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")
vectors = model.encode([". ".join(row[1:]) for row in rows], normalize_embeddings=True)

with Path(sys.argv[2]).open("w", encoding="utf-8", newline="") as vectors_file:
    writer = csv.writer(vectors_file)
    writer.writerow(["item", *(f"v{axis}" for axis in range(vectors.shape[1]))])
    for row, vector in zip(rows, vectors, strict=True):
        writer.writerow([row[0], *(f"{value:.4f}" for value in vector)])
