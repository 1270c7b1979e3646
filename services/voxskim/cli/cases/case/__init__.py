"""`voxskim case`."""

from voxskim.cli.cases.case import archives, jobs, lifecycle
from voxskim.cli.cases.command import create_command_group

app = create_command_group()
case_app = create_command_group(app, "case", "Create, extend, close, export and erase cases.")
for _module in (lifecycle, jobs, archives):
    case_app.add_typer(_module.app)
