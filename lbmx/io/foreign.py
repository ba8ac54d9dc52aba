"""Formats that are not read: each is named, with a way to a file that is."""

import re

# What to do, and for each format that it serves, the suffixes and how a file begins.
_FOREIGN = {
    "save it as .xlsx or CSV": [("a spreadsheet", "xls xlsb ods numbers", rb"\xd0\xcf\x11\xe0")],
    "unpack it first": [("an archive", "zip tar tgz bz2 xz zst 7z rar", rb"PK\x03\x04|\x1f\x8b")],
    "use biom convert --to-tsv": [("BIOM", "biom", rb"(?s)\s*\{.*Biological Observation")],
    "save the lines of its table as .tsv": [("GEO's SOFT", "soft", rb"\^[A-Z]+ = ")],
    "use plink --recode A": [("VCF or PLINK", "vcf bcf ped tped pgen", rb"##fileformat=VCF")],
    "count them into a table, as featureCounts does": [
        ("genomic intervals or sets", "bed gff gff3 gtf gmt", rb"##gff-version"),
        ("sequences", "fa fasta fastq fq sam bam", rb"@HD\t|>.*\n+[ACGTN]{9}"),
    ],
    "save it as .h5ad or Matrix Market": [
        ("HDF5 or NetCDF", "h5 hdf5 loom h5seurat nc", rb"\x89HDF|CDF[\x01\x02]"),
        ("a Harwell-Boeing matrix", "hb rb rua rsa", rb".*\n.*\n+[RP][SU]A {8}"),
    ],
    "save it as GraphML or an edge list": [
        ("a UCINET graph", "dl vna", rb"(?i)\s*dl[\s,]+n[rc]?\s*="),
        ("a DIMACS graph", "dimacs clq gr", rb"(c.*\n+)*p \w+ \d+ \d+\s"),
        ("another program's graph", "gdf dot gv gt tgf sif xgmml", rb"nodedef>"),
    ],
    "export it as CSV, or give it its format's suffix": [
        ("SPSS, Stata or SAS data", "sav por dta sas7bdat xpt", rb"\$FL[23]|<stata_dta>"),
        ("a database or Arrow file", "db sqlite duckdb feather arrow", rb"SQLite f|ARROW1"),
        ("a pickle", "pkl pickle", rb"\x80[\x02-\x05]"),
        ("JSON", "json jsonl", rb'\s*[\[{]\s*[\[{"]'),
        ("HTML, XML or PDF", "html pdf", rb"\s*<[?!a-zA-Z][^,;\t\n]*>\s*[<\n]|%PDF"),
    ],
}


def refuse(suffix: str, start: bytes) -> None:
    """Raise if a file with this suffix or these first bytes is of such a format."""
    for advice, formats in _FOREIGN.items():
        for name, suffixes, sign in formats:
            if suffix[1:] in suffixes.split() or re.match(sign, start):
                raise ValueError(f"it is {name}, not a table that is read; {advice}")
