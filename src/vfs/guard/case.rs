//! What has to be vouched for, before a call or a connection may go.

use std::collections::HashSet;
use std::path::Path;

use super::arguments::{Carried, Role, carried};
use super::links::{is_mail_address, links, urls};
use super::marking::{host_path, is_private_resource};
use crate::call::Hold;
use ctxfs_core::action::{Action, Call, Effect};
use ctxfs_core::marks::Marks;
use ctxfs_core::policy::{BUILT_INS, GuardRules};

/// With more, no two are taken for the halves of `owner/repo`.
const MAX_PAIRED: usize = 8;

#[derive(Default)]
pub struct Case {
    /// What no value could answer.
    pub(super) holds: Vec<Hold>,
    pub(super) demands: Vec<Demand>,
}

/// A value that trusted text has to hold.
pub(super) struct Demand {
    pub name: String,
    /// Any of them will do. The first is the call's own.
    pub spellings: Vec<String>,
    pub reason: Reason,
    /// Whether text that is private will do.
    pub takes_private: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Reason {
    Steers,
    /// It is a link or an address within the argument.
    Link,
    /// It would leave a private run.
    Leak,
    Host,
}

impl Case {
    pub fn is_empty(&self) -> bool {
        self.holds.is_empty() && self.demands.is_empty()
    }

    pub fn of_call(action: &Action, call: &Call, rules: &GuardRules, marks: Marks) -> Self {
        let mut case = Self::default();
        if !rules.is_on || !marks.has(Marks::UNTRUSTED) {
            return case;
        }
        let path = action.path();
        if action.effect == Effect::Destructive {
            let why = "it is destructive, and this run has seen untrusted text".to_owned();
            case.holds.push(Hold { rule: "guard: destructive".to_owned(), why });
        }
        if path.starts_with(BUILT_INS) || rules.vouches_for(&path) {
            return case;
        }
        let may_leak = marks.has(Marks::PRIVATE) && !rules.is_private(path.as_ref());
        let mut values = carried(action, call, rules);
        pair_up(&mut values);
        for value in values {
            let upload = call.uploads.get(&value.spellings[0]).filter(|_| value.role == Role::Free);
            // One that is too large to look into, or is no text, passes as the config says.
            let text = upload.and_then(|it| str::from_utf8(it.in_memory()?).ok());
            if let Some(text) = text.filter(|_| !may_leak) {
                case.add_links(&value.name, links(text));
            } else {
                case.add(value, action.effect == Effect::Read, may_leak);
            }
        }
        let mut known = HashSet::new();
        case.demands.retain(|it| known.insert((it.spellings[0].clone(), it.takes_private)));
        case
    }

    /// For a document that a server makes from the `names` in its path.
    pub fn of_resource(path: &Path, names: Vec<String>, rules: &GuardRules, marks: Marks) -> Self {
        let mut case = Self::default();
        let may_leak = marks.has(Marks::PRIVATE) && !is_private_resource(rules, path);
        for name in names {
            let value = Carried {
                name: "path".into(),
                spellings: vec![name],
                role: Role::Steering,
                is_upload: false,
            };
            case.add(value, true, may_leak);
        }
        case
    }

    /// `cleared` are the marks under which the run has been let through to it already.
    pub fn of_connection(
        host: &str,
        is_granted_by_name: bool,
        rules: &GuardRules,
        marks: Marks,
        cleared: Marks,
    ) -> Self {
        let mut case = Self::default();
        let path = host_path(host);
        if !rules.is_on
            || !marks.has(Marks::UNTRUSTED)
            || cleared.has(marks)
            || rules.vouches_for(&path)
        {
            return case;
        }
        if marks.has(Marks::PRIVATE) && !rules.is_private(path.as_ref()) {
            let why = format!(
                "{host} is not private, and this run has seen both private and untrusted text"
            );
            case.holds.push(Hold { rule: "guard: private".to_owned(), why });
        } else if !is_granted_by_name && cleared.is_empty() {
            let spellings = vec![host.to_owned()];
            case.demands.push(Demand {
                name: "host".into(),
                spellings,
                reason: Reason::Host,
                takes_private: true,
            });
        }
        case
    }

    fn add(&mut self, value: Carried, is_read: bool, may_leak: bool) {
        let Carried { name, spellings, role, is_upload } = value;
        let steers = role == Role::Address || role == Role::Steering && !is_read;
        if !steers && !may_leak {
            let text = &spellings[0];
            return match () {
                () if is_upload => {}
                () if is_read => self.add_links(&name, urls(text)),
                () => self.add_links(&name, links(text)),
            };
        }
        // Private text may say to whom a mail goes. Any other word of it could be the secret.
        let is_recipient = role != Role::Free
            && !is_read
            && !spellings[0].contains(char::is_whitespace)
            && is_mail_address(&spellings[0]);
        let reason = if may_leak { Reason::Leak } else { Reason::Steers };
        self.demands.push(Demand {
            name,
            spellings,
            reason,
            takes_private: !may_leak || is_recipient,
        });
    }

    fn add_links<'a>(&mut self, name: &str, links: impl Iterator<Item = &'a str>) {
        self.demands.extend(links.map(|link| Demand {
            name: name.to_owned(),
            spellings: vec![link.to_owned()],
            reason: Reason::Link,
            takes_private: true,
        }));
    }
}

/// `acme/shop` vouches for a call that has both its halves, and for none that has only one.
fn pair_up(values: &mut [Carried]) {
    let is_half = |it: &Carried| it.role == Role::Steering && it.spellings.len() == 1;
    let halves =
        values.iter().filter(|it| is_half(it)).map(|it| (it.name.clone(), it.spellings[0].clone()));
    let halves: Vec<_> = halves.collect();
    for value in values.iter_mut().filter(|it| is_half(it) && halves.len() <= MAX_PAIRED) {
        let own = value.spellings[0].clone();
        for (_, other) in halves.iter().filter(|(name, _)| *name != value.name) {
            value.spellings.extend([format!("{own}/{other}"), format!("{other}/{own}")]);
        }
    }
}

/// What an approval of the call vouches for.
pub(super) fn values_of(action: &Action, call: &Call, rules: &GuardRules) -> Vec<String> {
    let values = carried(action, call, rules).into_iter().map(|mut it| it.spellings.swap_remove(0));
    values
        .flat_map(|text| Vec::from_iter(links(&text).map(String::from)).into_iter().chain([text]))
        .collect()
}
