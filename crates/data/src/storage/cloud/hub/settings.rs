//! The Hub's address and the user's token, from the variables and files that `huggingface_hub` reads.

use std::fs;
use std::path::PathBuf;

use url::Url;

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn is_on(name: &str) -> bool {
    variable(name).is_some_and(|value| ["1", "ON", "YES", "TRUE"].contains(&&value.to_ascii_uppercase()[..]))
}

/// A variable that names a file or a folder, with `~` expanded.
fn path_variable(name: &str) -> Option<PathBuf> {
    let path = PathBuf::from(variable(name)?);
    Some(
        path.strip_prefix("~")
            .ok()
            .zip(dirs::home_dir())
            .map_or(path.clone(), |(rest, home)| home.join(rest)),
    )
}

pub(super) fn endpoint() -> Result<Url, String> {
    if is_on("HF_HUB_OFFLINE") {
        return Err("hf:// cannot be read while the variable HF_HUB_OFFLINE is set".into());
    }
    let given = variable("HF_ENDPOINT").unwrap_or("https://huggingface.co".into());
    let url = Url::parse(&given).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or("the variable HF_ENDPOINT must be a URL that starts with http:// or https://".into())
}

/// Where the token is. A file is read for each request, so that logging in again takes effect in a running job.
pub(super) enum Token {
    None,
    Given(String),
    File(PathBuf),
    /// The file of stored tokens, and the header of one of its sections.
    Profile(PathBuf, String),
}

impl Token {
    pub(super) fn find() -> Self {
        let cache = || path_variable("XDG_CACHE_HOME").or_else(|| Some(dirs::home_dir()?.join(".cache")));
        let home = || path_variable("HF_HOME").or_else(|| Some(cache()?.join("huggingface")));
        let file = path_variable("HF_TOKEN_PATH").or_else(|| Some(home()?.join("token")));
        let given = variable("HF_TOKEN").or_else(|| variable("HUGGING_FACE_HUB_TOKEN"));
        match (variable("HF_PROFILE"), given.filter(|token| !token.trim().is_empty()), file) {
            _ if is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN") => Self::None,
            (Some(profile), _, Some(file)) => {
                Self::Profile(file.with_file_name("stored_tokens"), format!("[oauth-{profile}]"))
            }
            (_, Some(token), _) => Self::Given(token),
            (_, None, file) => file.map_or(Self::None, Self::File),
        }
    }

    pub(super) fn read(&self) -> Option<String> {
        let token = match self {
            Self::None => return None,
            Self::Given(token) => token.clone(),
            Self::File(file) => fs::read_to_string(file).ok()?,
            Self::Profile(file, header) => {
                let text = fs::read_to_string(file).ok()?;
                let section = text.lines().skip_while(|line| line.trim() != header).skip(1);
                let mut pairs =
                    section.take_while(|line| !line.starts_with('[')).filter_map(|line| line.split_once('='));
                pairs.find(|(name, _)| name.trim() == "hf_token")?.1.into()
            }
        };
        Some(token.trim().replace(['\r', '\n'], "")).filter(|token| !token.is_empty())
    }
}
