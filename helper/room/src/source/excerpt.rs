//! Picks the top-level statements that a question needs. Parsing all of a file would double a check's time.
//!
//! A cut is made only where nothing can be open. A doubt, such as a stray quotation mark, just leaves the rest uncut.

use std::ops::Range;

use super::syntax::Language;

/// The file, in pieces that each hold whole statements.
pub(super) fn pieces(language: Language, text: &str) -> Vec<Range<usize>> {
    let (comment, quotes): (_, &[_]) = match language {
        Language::Python => ("#", &["\"\"\"", "'''"]),
        Language::Rust => ("//", &["\""]),
        Language::Script | Language::Go => ("//", &["`"]),
    };
    let mut starts = vec![0];
    let mut at = 0;
    let mut previous = "";
    let mut depth = 0_i64;
    let mut comments = 0_i64;
    let mut quoted = [0; 2];
    for line in text.split_inclusive('\n') {
        let is_closed = depth == 0 && comments == 0 && quoted.iter().all(|count| count % 2 == 0);
        if is_closed && at > 0 && begins(line) && !goes_on(previous) {
            starts.push(at);
        }
        at += line.len();
        let code = line.trim();
        if code.is_empty() || (code.starts_with(comment) && comments == 0 && quoted.iter().all(|n| n % 2 == 0)) {
            continue;
        }
        let bytes = code.as_bytes();
        for (index, byte) in bytes.iter().enumerate() {
            match (byte, bytes.get(index + 1)) {
                (b'{' | b'(' | b'[', _) => depth += 1,
                (b'}' | b')' | b']', _) => depth -= 1,
                (b'/', Some(b'*')) if language != Language::Python => comments += 1,
                (b'*', Some(b'/')) if comments > 0 => comments -= 1,
                (b'"' | b'\'' | b'`', _) if !bytes[..index].ends_with(b"\\") => {
                    let here = quotes.iter().zip(&mut quoted).filter(|(mark, _)| code[index..].starts_with(**mark));
                    for (_, count) in here {
                        *count += 1;
                    }
                }
                _ => {}
            }
        }
        previous = line;
    }
    starts.iter().zip(starts.iter().skip(1).chain([&text.len()])).map(|(start, end)| *start..*end).collect()
}

fn begins(line: &str) -> bool {
    let word = line.split(|c: char| !c.is_alphanumeric()).next().unwrap_or_default();
    line.starts_with(|c: char| c.is_alphabetic() || matches!(c, '_' | '@' | '#'))
        && !line.starts_with("# ")
        && !matches!(word, "else" | "elif" | "except" | "finally" | "catch" | "where")
}

fn goes_on(line: &str) -> bool {
    line.starts_with(['@', '#']) || line.trim_end().ends_with(['=', ',', '\\', '>', '|', '&', ':', '.'])
}

/// Whether `piece` may give a script's name to other files under another name.
pub(super) fn exports(language: Language, piece: &str) -> bool {
    let signs = ["exports", "export {", "export{", "export type {", "export *", "export default", "export ="];
    language == Language::Script && signs.iter().any(|sign| piece.contains(sign))
}

/// Whether `piece` may have an import.
pub(super) fn imports(language: Language, piece: &str) -> bool {
    match language {
        Language::Script => piece.contains("import") || piece.contains("require") || exports(language, piece),
        Language::Python | Language::Go => piece.contains("import"),
        Language::Rust => piece.contains("use ") || piece.contains("mod "),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_cut_falls_within_a_statement_a_string_or_a_comment() {
        for (language, expected) in [
            (
                Language::Script,
                &["const a = `\nfunction no() {}\n`\n/*\nold()\n*/\n", "@b\nclass B {\nc = 1\n}\n", "d()"][..],
            ),
            (Language::Python, &["'''\ndef no(): pass\n'''\n", "try:\n  a\nexcept:\n  b\n# It's (\n", "c = [\nd]\n"]),
            (
                Language::Rust,
                &["#[a]\n/// \"\nfn b<T>()\nwhere\n  T: C {}\n", "const D: &str = \"\\\"\nfn no() {}\n\";\n"],
            ),
        ] {
            let text = expected.concat();
            assert_eq!(Vec::from_iter(pieces(language, &text).into_iter().map(|piece| &text[piece])), expected);
        }
    }
}
