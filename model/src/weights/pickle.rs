//! Just enough of Python's pickle to read a state dict. It calls nothing: the few functions that rebuild tensors are
//! known by name, and any other is an error.

use std::collections::HashMap;

use anyhow::{Context, Result, bail};

/// A value's place in [`Pickle::values`]. With no nesting in memory, no file can exhaust the stack.
pub type Id = usize;

#[derive(Debug)]
pub enum Value {
    Int(i64),
    Text(String),
    /// A function or class, as `module.name`.
    Global(String),
    /// A tuple or a list; for a dictionary, its keys and values in turn.
    Items(Vec<Id>),
    /// Data kept outside the pickle, and what describes it.
    Storage(Id),
    /// The arguments that would rebuild a tensor.
    Tensor(Id),
    /// Something that tensors do not depend on.
    Other,
}

#[derive(Default)]
pub struct Pickle {
    values: Vec<Value>,
    stack: Vec<Id>,
    marks: Vec<usize>,
    memo: HashMap<usize, Id>,
}

const CUT_SHORT: &str = "it is cut short";
const MALFORMED: &str = "its pickle is malformed";

pub fn take<'a>(bytes: &mut &'a [u8], count: usize) -> Result<&'a [u8]> {
    bytes.split_off(..count).context(CUT_SHORT)
}

/// A little-endian number of `width` bytes.
pub fn number(bytes: &mut &[u8], width: usize) -> Result<usize> {
    Ok(take(bytes, width)?.iter().rev().fold(0, |value, &byte| value << 8 | usize::from(byte)))
}

fn text(bytes: &mut &[u8], width: usize) -> Result<Value> {
    let length = number(bytes, width)?;
    Ok(Value::Text(String::from_utf8_lossy(take(bytes, length)?).into_owned()))
}

fn line(bytes: &mut &[u8]) -> Result<String> {
    let length = bytes.iter().position(|&byte| byte == b'\n').context(CUT_SHORT)?;
    Ok(String::from_utf8_lossy(&take(bytes, length + 1)?[..length]).into_owned())
}

impl Pickle {
    /// Reads one pickle from the start of `bytes`, and returns it with its top value.
    pub fn read(bytes: &mut &[u8]) -> Result<(Self, Id)> {
        let mut pickle = Self::default();
        loop {
            match take(bytes, 1)?[0] {
                b'.' => return pickle.pop().map(|top| (pickle, top)),
                opcode => pickle.step(opcode, bytes)?,
            }
        }
    }

    /// The names in the comments are those of Python's `pickletools`.
    fn step(&mut self, opcode: u8, bytes: &mut &[u8]) -> Result<()> {
        let value = match opcode {
            // PROTO, FRAME, MARK, BUILD
            0x80 => return take(bytes, 1).map(drop),
            0x95 => return take(bytes, 8).map(drop),
            b'(' => {
                self.marks.push(self.stack.len());
                return Ok(());
            }
            b'b' => return self.pop().map(drop),
            // BINPUT, LONG_BINPUT, MEMOIZE, BINGET, LONG_BINGET
            b'q' => return self.remember(number(bytes, 1)?),
            b'r' => return self.remember(number(bytes, 4)?),
            0x94 => return self.remember(self.memo.len()),
            b'h' => return self.recall(number(bytes, 1)?),
            b'j' => return self.recall(number(bytes, 4)?),
            // APPEND, SETITEM, APPENDS, SETITEMS
            b'a' | b's' | b'e' | b'u' => return self.extend(opcode),
            // NONE, NEWTRUE, NEWFALSE, BINFLOAT
            b'N' | 0x88 | 0x89 => Value::Other,
            b'G' => take(bytes, 8).map(|_| Value::Other)?,
            // BININT1, BININT2, BININT, LONG1
            b'K' => Value::Int(number(bytes, 1)? as i64),
            b'M' => Value::Int(number(bytes, 2)? as i64),
            b'J' => Value::Int((number(bytes, 4)? as i32).into()),
            0x8a => Value::Int(number(bytes, 1).and_then(|width| number(bytes, width))? as i64),
            // BINUNICODE, BINSTRING, and their SHORT forms
            b'X' | b'T' => text(bytes, 4)?,
            0x8c | b'U' => text(bytes, 1)?,
            // GLOBAL, STACK_GLOBAL
            b'c' => Value::Global(format!("{}.{}", line(bytes)?, line(bytes)?)),
            0x93 => {
                let name = self.pop()?;
                let module = self.pop()?;
                Value::Global(format!("{}.{}", self.text(module)?, self.text(name)?))
            }
            // EMPTY_TUPLE, EMPTY_LIST, EMPTY_DICT, TUPLE1 to TUPLE3, TUPLE
            b')' | b']' | b'}' => Value::Items(Vec::new()),
            0x85..=0x87 => Value::Items(self.pop_many(Some(usize::from(opcode - 0x84)))?),
            b't' => Value::Items(self.pop_many(None)?),
            // BINPERSID, REDUCE
            b'Q' => Value::Storage(self.pop()?),
            b'R' => return self.reduce(),
            other => bail!("it is no PyTorch state dict: its pickle has the instruction {other:#04x}"),
        };
        self.push(value);
        Ok(())
    }

    fn push(&mut self, value: Value) {
        self.stack.push(self.values.len());
        self.values.push(value);
    }

    fn pop(&mut self) -> Result<Id> {
        self.stack.pop().context(MALFORMED)
    }

    /// The top `count` values, or all those above the last mark.
    fn pop_many(&mut self, count: Option<usize>) -> Result<Vec<Id>> {
        let start = count.map_or_else(|| self.marks.pop(), |count| self.stack.len().checked_sub(count));
        start.filter(|&start| start <= self.stack.len()).map(|start| self.stack.split_off(start)).context(MALFORMED)
    }

    fn remember(&mut self, key: usize) -> Result<()> {
        self.memo.insert(key, *self.stack.last().context(MALFORMED)?);
        Ok(())
    }

    fn recall(&mut self, key: usize) -> Result<()> {
        self.stack.push(*self.memo.get(&key).context(MALFORMED)?);
        Ok(())
    }

    fn extend(&mut self, opcode: u8) -> Result<()> {
        let added = self.pop_many([(b'a', 1), (b's', 2)].into_iter().find(|one| one.0 == opcode).map(|one| one.1))?;
        let Some(Value::Items(items)) = self.stack.last().map(|&top| &mut self.values[top]) else { bail!(MALFORMED) };
        items.extend(added);
        Ok(())
    }

    fn reduce(&mut self) -> Result<()> {
        let arguments = self.pop()?;
        let function = self.pop()?;
        let Value::Global(name) = &self.values[function] else { bail!(MALFORMED) };
        match name.as_str() {
            "collections.OrderedDict" => self.push(Value::Items(Vec::new())),
            "torch._utils._rebuild_tensor" | "torch._utils._rebuild_tensor_v2" => self.push(Value::Tensor(arguments)),
            "torch._utils._rebuild_parameter" => self.stack.push(*self.items(arguments)?.first().context(MALFORMED)?),
            other => bail!("loading it would call {other:?}, and hvo runs no code from a file of weights"),
        }
        Ok(())
    }

    pub fn value(&self, id: Id) -> &Value {
        &self.values[id]
    }

    pub fn items(&self, id: Id) -> Result<&[Id]> {
        if let Value::Items(items) = &self.values[id] { Ok(items) } else { bail!(MALFORMED) }
    }

    pub fn text(&self, id: Id) -> Result<&str> {
        if let Value::Text(text) | Value::Global(text) = &self.values[id] { Ok(text) } else { bail!(MALFORMED) }
    }

    pub fn size(&self, id: Id) -> Result<i64> {
        if let Value::Int(size @ 0..) = self.values[id] { Ok(size) } else { bail!(MALFORMED) }
    }
}
