"""Read columns from a table as people really save it.

`files` recognises the container, and `delimited` and `workbook` turn theirs into a `Source` of unconverted cells, with
`layout` finding the table among titles and totals. `Table` settles one `Format` for each column asked for, from the
candidates in `numbers` and `times`, and converts the cells with it. `Stack` joins the tables of several files.
"""

from parzen._cli.tables.files import open_table
from parzen._cli.tables.source import Options
from parzen._cli.tables.stack import Stack, open_stack, split_files
from parzen._cli.tables.table import Column, Table, complete_rows, fold

__all__ = ["Column", "Options", "Stack", "Table", "complete_rows", "fold", "open_stack", "open_table", "split_files"]
