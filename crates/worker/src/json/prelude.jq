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

def setpath($path; $value):
  if $path == [] then $value
  else (if . != null then . elif $path[0] | isstring then {} else [] end) | .[$path[0]] |= setpath($path[1:]; $value)
  end;

# jaq deletes one path after another, so that later indices shift, and it reorders the keys that stay.
def without($keys):
  if isarray then
    [range(length)] as $all | INDEX($all[$keys[]] | if isarray then .[] else . end; .) as $gone
    | [.[$all[] | select(tostring | in($gone) | not)]]
  else INDEX($keys[]; .) as $gone | with_entries(select(.key | in($gone) | not))
  end;
def delpaths($paths):
  if $paths == [] or . == null then .
  elif any($paths[]; . == []) then null
  else
    reduce ($paths | map(select(length > 1)) | group_by(.[0])[]) as $group (.;
      if .[$group[0][0]] == null then . else .[$group[0][0]] |= delpaths($group | map(.[1:])) end)
    | without([$paths[] | select(length == 1) | .[0]])
  end;
def del(f): delpaths([path(f)]);
