//! Finds a model in Ollama's store. Its file is read where it is, and nothing there is changed.
//!
//! `manifests/HOST/OWNER/NAME/TAG` lists a model's parts, each of which is `blobs/sha256-HASH`.

use std::fs;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::ModelError;
use crate::source::read_json;

/// The owner that a name leaves out.
const DEFAULT_OWNER: &str = "library";
/// The store of a user, and that of the service on Linux.
const IN_HOME: &str = ".ollama/models";
const OF_SERVICE: &str = "/usr/share/ollama/.ollama/models";

#[derive(Deserialize)]
struct Manifest {
    layers: Vec<Part>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Part {
    media_type: String,
    digest: String,
}

/// The model's GGUF file, and a warning if Ollama would also put words in its prompt.
pub(crate) fn find(name: &str) -> Result<(PathBuf, Option<String>), ModelError> {
    let refuse = |reason| ModelError::Unsupported { model: format!("ollama:{name}"), reason };
    let stores = match std::env::var_os("OLLAMA_MODELS").filter(|store| !store.is_empty()) {
        Some(store) => vec![PathBuf::from(store)],
        None => vec![std::env::home_dir().unwrap_or_default().join(IN_HOME), OF_SERVICE.into()],
    };
    let all =
        Vec::from_iter(stores.iter().flat_map(|store| manifests(store).into_iter().map(move |found| (store, found))));
    let wanted =
        if name.rsplit('/').next().is_some_and(|last| last.contains(':')) { name } else { &format!("{name}:latest") };
    let Some((store, manifest)) =
        all.iter().find(|(_, path)| names(path).iter().any(|known| known.eq_ignore_ascii_case(wanted)))
    else {
        let known = Vec::from_iter(all.iter().map(|(_, path)| names(path).remove(0)));
        let places = Vec::from_iter(stores.iter().map(|store| store.display().to_string())).join(" or ");
        let held = if known.is_empty() { "none".to_owned() } else { known.join(", ") };
        return Err(refuse(format!(
            "Ollama has no such model in {places}, where it has {held}; run `ollama pull {name}`, or set OLLAMA_MODELS to its folder"
        )));
    };

    let parts = read_json::<Manifest>(manifest)?.layers;
    let part = |kind: &str| {
        parts.iter().find(|part| part.media_type.strip_prefix("application/vnd.ollama.image.") == Some(kind))
    };
    if part("adapter").is_some() {
        return Err(refuse("it has an adapter, which is not implemented".to_owned()));
    }
    let weights = part("model")
        .ok_or_else(|| refuse("it has no GGUF file: it runs in the cloud, or is in another format".to_owned()))?;
    let hash = weights.digest.strip_prefix("sha256:").filter(|hash| hash.bytes().all(|byte| byte.is_ascii_hexdigit()));
    let hash = hash.ok_or_else(|| ModelError::damaged(manifest, format!("{:?} is no digest", weights.digest)))?;
    let warning = part("system").or(part("messages")).map(|_| {
        "the system prompt and the messages that Ollama has for this model are not used; give your own with the request".to_owned()
    });
    Ok((store.join("blobs").join(format!("sha256-{hash}")), warning))
}

fn manifests(store: &Path) -> Vec<PathBuf> {
    let inside = |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let all = inside(store.join("manifests")).flat_map(inside).flat_map(inside).flat_map(inside);
    let mut all = Vec::from_iter(
        all.filter(|path| path.file_name().is_some_and(|tag| !tag.as_encoded_bytes().starts_with(b"."))),
    );
    all.sort();
    all
}

/// What a manifest's model may be called, with the shortest first.
fn names(manifest: &Path) -> Vec<String> {
    let [tag, name, owner, host] =
        std::array::from_fn(|up| manifest.iter().nth_back(up).unwrap_or_default().to_string_lossy());
    let short = (owner == DEFAULT_OWNER).then(|| format!("{name}:{tag}"));
    short.into_iter().chain([format!("{owner}/{name}:{tag}"), format!("{host}/{owner}/{name}:{tag}")]).collect()
}
