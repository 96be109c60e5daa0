//! Names, as a room keeps them: that of a top-level declaration, or `Owner.member` for what stands within a type.

/// What a JavaScript module exports as a whole.
pub(crate) const DEFAULT: &str = "default";

/// In a check, stands for every name.
pub(crate) const ANY: &str = "*";

pub(crate) fn is_letter(c: char) -> bool {
    c.is_alphanumeric() || matches!(c, '_' | '$')
}

/// The top-level part of a name, which is what other files import.
pub(crate) fn owner(name: &str) -> &str {
    name.split('.').next().unwrap_or(name)
}

/// Stands in a check for a word that is no import. It may come from a string or a comment, which must stay private.
pub(crate) fn veiled(word: &str) -> String {
    format!("-{:04x}", crate::checksum(word.bytes(), 16))
}

/// What a check may ask for to find `name`: its owner, plain or veiled, and for a member also `.member`, veiled.
pub(crate) fn keys(name: &str) -> impl Iterator<Item = String> {
    let (owner, member) = name.split_at(owner(name).len());
    [owner.to_owned(), veiled(owner)].into_iter().chain((!member.is_empty()).then(|| veiled(member)))
}

/// Those of `theirs` that meet one of `ours`. A type meets its members, and two members do not meet.
pub(crate) fn shared<'a>(
    theirs: impl IntoIterator<Item = &'a String>,
    ours: impl IntoIterator<Item = &'a String> + Copy,
) -> Vec<String> {
    let meets = |a: &str, b: &str| a == b || a.split('.').any(|part| part == b) || b.split('.').any(|part| part == a);
    theirs.into_iter().filter(|name| ours.into_iter().any(|own| meets(name, own))).cloned().collect()
}

/// `names` for a reader. `default` is left out where the declaration has a name of its own.
pub(crate) fn shown<'a>(names: impl IntoIterator<Item = &'a String>) -> Vec<&'a str> {
    let (nameless, named): (Vec<_>, _) = names.into_iter().map(String::as_str).partition(|name| owner(name) == DEFAULT);
    if named.is_empty() { nameless } else { named }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_type_meets_its_members_and_they_do_not_meet_each_other() {
        let names = |list: &str| list.split(' ').map(str::to_owned).collect::<Vec<_>>();
        assert_eq!(
            shared(&names("Store Store.load Store.save Other.save"), &names("Store.save")),
            names("Store Store.save")
        );
    }
}
