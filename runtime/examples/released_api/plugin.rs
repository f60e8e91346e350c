//! Each way to name a [`Plugin`], and each of its settings.

use std::fs;
use std::path::Path;
use std::time::Duration;

use alcove::{ErrorKind, Host, Plugin, Write};
use serde_json::json;

use crate::{Outcome, error_kind, sample, send};

/// The SHA-256 of the sample `notes.wasm`.
#[cfg(feature = "files-bridge")]
const NOTES_SHA256: &str = "706f57ae0911a83b1d20e4c462e2391be2026f46d5ade3d49a00a89642061b99";

pub async fn run(directory: &Path) -> Outcome {
    bundled(directory).await?;
    #[cfg(feature = "files-bridge")]
    components(directory).await?;
    wrong_digest().await
}

async fn bundled(directory: &Path) -> Outcome {
    let mounted = directory.join("mounted");
    fs::create_dir(&mounted)?;

    // `mem` makes no request, so nothing is sent to the origin.
    let configured: Plugin = Plugin::builtin("mem")
        .scheme("first")
        .scheme(String::from("second"))
        .timeout(Duration::from_secs(60))
        .memory(64_u64 << 20)
        .allow_dir(&mounted, "/mounted")
        .allow_http("https://api.example.com");
    let from_text: Plugin = serde_json::from_value(json!("builtin:mem"))?;
    let from_table: Plugin = serde_json::from_value(json!({
        "source": "builtin:mem",
        "scheme": "third",
        "limits": { "timeout": "1m" },
    }))?;

    let host = Host::builder()
        .plugin(configured)
        .plugin(from_text)
        .plugin(from_table)
        .build()
        .await?;
    for scheme in ["first", "second", "third", "mem"] {
        write_and_read(&host, scheme).await?;
    }
    host.shutdown().await;
    Ok(())
}

/// Loads the sample `notes.wasm`, which keeps its files in a Home.
#[cfg(feature = "files-bridge")]
async fn components(directory: &Path) -> Outcome {
    let path = directory.join("notes.wasm");
    let bytes = fs::read(sample("notes.wasm"))?;
    fs::write(&path, &bytes)?;

    let from_path: Plugin = Plugin::from_path(&path)
        .sha256(NOTES_SHA256)
        .config("greeting", "hi")
        .config(String::from("nested"), json!({ "count": 1 }))
        .allow_home()
        .allow_caller_home();
    let from_bytes: Plugin = Plugin::from_bytes("memos", bytes)
        .scheme("memos")
        .allow_home();

    let host = Host::builder()
        .data_dir(directory.join("data"))
        .plugin(from_path)
        .plugin(from_bytes)
        .build()
        .await?;
    write_and_read(&host, "notes").await?;
    write_and_read(&host, "memos").await?;

    let () = send(host.reload()).await?;
    fs::write(&path, "not a component")?;
    assert!(host.reload().await.is_err());
    assert_eq!(host.operator().read("notes:///a").await?.data, b"notes");

    host.shutdown().await;
    Ok(())
}

async fn wrong_digest() -> Outcome {
    let bytes = fs::read(sample("notes.wasm"))?;
    let plugin = Plugin::from_bytes(String::from("notes"), &bytes[..]).sha256("0".repeat(64));
    let built = send(Host::builder().plugin(plugin).build()).await;
    assert_eq!(error_kind(built), ErrorKind::Invalid);
    Ok(())
}

async fn write_and_read(host: &Host, scheme: &str) -> Outcome {
    let session = host.operator();
    let uri = format!("{scheme}:///a");
    session.write(&uri, Write::new(scheme)).await?;
    assert_eq!(session.read(&uri).await?.data, scheme.as_bytes());
    Ok(())
}
