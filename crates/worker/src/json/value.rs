//! JSON values as text and as cells.

use std::collections::HashMap;

use jaq_json::{Map, Num, Val};

use crate::table::{Cell, MAX_EXACT};

/// Compact JSON, with numbers as jq prints them. jaq's own text has `2.0` and `NaN`. What is not finite is null.
pub fn to_json(value: &Val) -> String {
    let mut text = String::new();
    write(value, &mut text);
    text
}

fn write(value: &Val, text: &mut String) {
    match value {
        Val::Num(Num::Float(number)) if number.fract() == 0.0 && number.abs() <= MAX_EXACT as f64 => {
            *text += &(*number as i64).to_string();
        }
        Val::Num(Num::Float(number)) => *text += &Cell::Real(*number).json(),
        Val::TStr(_) | Val::BStr(_) => *text += &cell(value).json(),
        Val::Arr(items) => {
            text.push('[');
            for (index, item) in items.iter().enumerate() {
                text.extend((index > 0).then_some(','));
                write(item, text);
            }
            text.push(']');
        }
        Val::Obj(fields) => {
            text.push('{');
            for (index, (key, item)) in fields.iter().enumerate() {
                text.extend((index > 0).then_some(','));
                *text += &Cell::Text(cell(key).text()).json();
                text.push(':');
                write(item, text);
            }
            text.push('}');
        }
        _ => *text += &value.to_string(),
    }
}

pub fn cell(value: &Val) -> Cell<'_> {
    match value {
        Val::Null => Cell::Null,
        Val::Bool(value) => Cell::Bool(*value),
        Val::Num(Num::Int(number)) => Cell::Int(*number as i64),
        Val::Num(Num::Float(number)) => Cell::Real(*number),
        Val::Num(Num::Dec(digits)) => digits.parse().map_or(Cell::Text(digits.as_str().into()), Cell::Real),
        Val::Num(Num::BigInt(number)) => Cell::of_digits(number.to_string()),
        Val::TStr(bytes) | Val::BStr(bytes) => Cell::Text(String::from_utf8_lossy(bytes)),
        Val::Arr(_) | Val::Obj(_) => Cell::Text(to_json(value).into()),
    }
}

/// The keys of all records so far, as columns in the order that they were met.
#[derive(Default)]
pub struct Keys {
    pub names: Vec<String>,
    columns: HashMap<String, usize>,
}

impl Keys {
    pub fn row<'v>(&mut self, fields: &'v Map) -> Vec<Cell<'v>> {
        let mut cells = vec![Cell::Null; self.names.len()];
        for (position, (key, value)) in fields.iter().enumerate() {
            let key = cell(key);
            let name = key.text();
            // Most records repeat the keys in the same order.
            let in_place = self.names.get(position).is_some_and(|known| *known == name).then_some(position);
            match in_place.or_else(|| self.columns.get(&*name).copied()) {
                Some(column) => cells[column] = cell(value),
                None => {
                    self.columns.insert(name.to_string(), self.names.len());
                    self.names.push(name.into());
                    cells.push(cell(value));
                }
            }
        }
        cells
    }
}
