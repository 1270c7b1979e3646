"""Modified copies of case archives."""

import io
import json
import zipfile


def rewrite_members(archive, name_suffix, transform):
    """Apply `transform` to the members whose names end in `name_suffix`. None drops a member."""
    output = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(archive)) as source, zipfile.ZipFile(output, "w") as target:
        for name in source.namelist():
            content = source.read(name)
            if name.endswith(name_suffix):
                content = transform(content)
            if content is not None:
                target.writestr(name, content)
    return output.getvalue()


def replace_in_members(archive, name_suffix, old, new):
    return rewrite_members(archive, name_suffix, lambda content: content.replace(old, new))


def set_first_row_field(archive, member_name, field, value):
    def transform(content):
        first_line, *other_lines = content.splitlines()
        row = json.loads(first_line)
        row.get("case", row)[field] = value
        return b"\n".join([json.dumps(row).encode(), *other_lines])

    return rewrite_members(archive, member_name, transform)


def append_member(archive, name, content=b"x", compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(output := io.BytesIO(archive), "a") as target:
        target.writestr(name, content, compression)
    return output.getvalue()
