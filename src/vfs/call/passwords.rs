//! The arguments that an action's schema marks as passwords.

use serde_json::{Map, Value};

use super::caller::Caller;
use super::names::Names;
use super::shape::Shape;
use super::{flags, values};
use ctxfs_core::action::{Action, Call};
use ctxfs_core::secret::MASK;

/// A call as the history may know it. Its passwords are kept out of the caller's later records too.
pub fn recordable(caller: &dyn Caller, action: &Action, call: &Call) -> Call {
    let mut call = action.recordable(call);
    take_from(&mut call.args, &Shape::of(&action.interface().input), caller);
    call
}

/// For a command that is recorded before any call in it is made. A word may be a line for a shell.
pub fn remember_passwords(caller: &dyn Caller, command: &[String]) {
    let lines =
        command.iter().filter(|word| word.contains("tools/")).filter_map(|word| shlex::split(word));
    for words in lines.chain([command.to_vec()]) {
        for (at, word) in words.iter().enumerate() {
            let Some(action) = word.find("tools/").and_then(|start| caller.action(&word[start..]))
            else {
                continue;
            };
            let own = words[at + 1..]
                .iter()
                .take_while(|word| !["|", "||", "&&", ";"].contains(&word.as_str()));
            let own: Vec<_> = own.map(|word| word.trim_end_matches(';').into()).collect();
            let names = Names::of_action(&action);
            take_from(
                &mut values::build(&flags::parse(&own, &names), &names).values,
                &names.shape,
                caller,
            );
        }
    }
}

fn take_from(members: &mut Map<String, Value>, shape: &Shape, caller: &dyn Caller) {
    members.iter_mut().for_each(|(name, value)| take(value, &shape.property(name), caller));
}

fn take(value: &mut Value, shape: &Shape, caller: &dyn Caller) {
    match value {
        Value::Object(members) => take_from(members, shape, caller),
        Value::Array(items) => items.iter_mut().for_each(|item| take(item, &shape.items(), caller)),
        Value::String(_) | Value::Number(_)
            if shape.keyword("format").is_some_and(|it| it == "password") =>
        {
            value.as_str().inspect(|password| caller.remember_password(password));
            *value = MASK.into();
        }
        _ => {}
    }
}
