# What jq has and jaq lacks, or does another way without saying so.
def IN(candidates): . as $value | any(candidates; . == $value);
def IN(source; candidates): any(source | IN(candidates); .);
def INDEX(rows; key): reduce rows as $row ({}; .[$row | key | tostring] = $row);
def INDEX(key): INDEX(.[]; key);
def leaf_paths: paths(scalars);

def jaq_join($separator): join($separator);
def join($separator): [.[] | if . == null then "" else . end] | if . == [] then "" else jaq_join($separator) end;

def from_entries:
  reduce .[] as $entry ({};
    .[$entry | .key // .name // .Key // .Name // .k | tostring] = ($entry | if has("value") then .value else .Value // .v end));

def replace_text($old; $new): split($old) | join($new);
def as_cells(text): map(if isstring then text elif isarray or isobject then error("a cell must be a scalar") else . end);
def @csv: as_cells("\"" + replace_text("\""; "\"\"") + "\"") | join(",");
def @tsv:
  as_cells(replace_text("\\"; "\\\\") | replace_text("\t"; "\\t") | replace_text("\n"; "\\n") | replace_text("\r"; "\\r"))
  | join("\t");
