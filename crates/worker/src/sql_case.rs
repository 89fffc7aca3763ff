//! Letter case in every script. SQLite's own `lower`, `upper`, LIKE and NOCASE know only A to Z.

use std::borrow::Cow;

use rusqlite::functions::{Context, FunctionFlags};
use rusqlite::types::ValueRef;
use rusqlite::{Connection, Error, Result};

pub fn register(database: &Connection) -> Result<()> {
    let flags = FunctionFlags::SQLITE_UTF8 | FunctionFlags::SQLITE_DETERMINISTIC;
    database.create_scalar_function("lower", 1, flags, |call| Ok(text(call, 0).map(|text| text.to_lowercase())))?;
    database.create_scalar_function("upper", 1, flags, |call| Ok(text(call, 0).map(|text| text.to_uppercase())))?;
    for arguments in [2, 3] {
        database.create_scalar_function("like", arguments, flags, |call| {
            let escape = match (call.len() == 3).then(|| text(call, 2).map(|escape| escape.parse::<char>())) {
                None => None,
                Some(None) => return Ok(None),
                Some(Some(escape)) => {
                    Some(escape.map_err(|_| Error::UserFunctionError("ESCAPE takes one character".into()))?)
                }
            };
            Ok(text(call, 0).zip(text(call, 1)).map(|(pattern, text)| is_like(&text, &pattern, escape)))
        })?;
    }
    database.create_collation("NOCASE", |a, b| a.chars().map(fold).cmp(b.chars().map(fold)))
}

fn text<'c>(call: &'c Context, index: usize) -> Option<Cow<'c, str>> {
    match call.get_raw(index) {
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => Some(String::from_utf8_lossy(bytes)),
        ValueRef::Integer(number) => Some(number.to_string().into()),
        ValueRef::Real(number) => Some(format!("{number:?}").into()),
        ValueRef::Null => None,
    }
}

/// By way of the capital, so that both of Greek's small sigmas meet.
fn fold(letter: char) -> char {
    if letter.is_ascii() {
        return letter.to_ascii_lowercase();
    }
    let mut capitals = letter.to_uppercase();
    let capital = if capitals.len() == 1 { capitals.next() } else { None }.unwrap_or(letter);
    capital.to_lowercase().next().unwrap_or(letter)
}

fn is_like(text: &str, pattern: &str, escape: Option<char>) -> bool {
    let (mut text, mut pattern) = (text.chars(), pattern.chars());
    // Where the text and the pattern stood after the last `%`. Only that one ever needs to take more.
    let mut retry = None;
    loop {
        let fits = match pattern.next() {
            Some(mark) if Some(mark) == escape => {
                pattern.next().zip(text.next()).is_some_and(|(a, b)| fold(a) == fold(b))
            }
            Some('%') if pattern.as_str().is_empty() => return true,
            Some('%') => {
                retry = Some((text.clone(), pattern.clone()));
                true
            }
            Some(wanted) => text.next().is_some_and(|found| wanted == '_' || fold(wanted) == fold(found)),
            None if text.as_str().is_empty() => return true,
            None => false,
        };
        if !fits {
            let Some((from, rest)) = &mut retry else { return false };
            if from.next().is_none() {
                return false;
            }
            (text, pattern) = (from.clone(), rest.clone());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn like_agrees_with_sqlites_own_on_ascii() {
        let (database, mut rng) = (Connection::open_in_memory().unwrap(), fastrand::Rng::with_seed(1));
        let mut sqlites = database.prepare("SELECT ? LIKE ? ESCAPE '!'").unwrap();
        for _ in 0..20_000 {
            let [text, pattern] = [(); 2].map(|()| -> String {
                (0..rng.usize(..6)).map(|_| rng.choice(['a', 'A', 'b', '%', '%', '_', '!']).unwrap()).collect()
            });
            let expected: bool = sqlites.query_row([&text, &pattern], |row| row.get(0)).unwrap();
            assert_eq!(is_like(&text, &pattern, Some('!')), expected, "{text} LIKE {pattern}");
        }
    }
}
