//! The definition of the container image. It is written as an archive that both OCI tools and `docker load` read, so
//! building it needs no container engine.

use std::{fs, path::Path, process::Command};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::{VERSION, architecture, copy_into, sha256, tar};

const PROGRAMS: [&str; 3] = ["catalog-controller", "catalog-webhook", "catalog-operator"];
const USER: &str = "65532:65532";

pub fn write(out: &Path) -> Result<()> {
    let work = tempfile::tempdir()?;
    let (root, layout) = (work.path().join("root"), work.path().join("layout"));
    fill(&root)?;
    fs::create_dir_all(layout.join("blobs/sha256"))?;
    let blob = work.path().join("blob");

    tar(&root, &blob)?;
    let layer = store(&layout, &blob, "application/vnd.oci.image.layer.v1.tar")?;
    let document = |media_type, document: Value| {
        fs::write(&blob, document.to_string())?;
        store(&layout, &blob, media_type)
    };
    let config = document(
        "application/vnd.oci.image.config.v1+json",
        json!({
            "os": "linux",
            "architecture": architecture(),
            "rootfs": {"type": "layers", "diff_ids": [layer["digest"]]},
            "config": {
                "User": USER,
                "Env": ["PATH=/usr/local/bin"],
                "Cmd": ["catalog-controller"],
                "Labels": {"org.opencontainers.image.version": VERSION},
            },
        }),
    )?;
    let media_type = "application/vnd.oci.image.manifest.v1+json";
    let mut manifest = document(
        media_type,
        json!({"schemaVersion": 2, "mediaType": media_type, "config": config, "layers": [layer]}),
    )?;
    manifest["annotations"] = json!({"org.opencontainers.image.ref.name": VERSION});

    let path = |blob: &Value| format!("blobs/{}", blob["digest"].as_str().unwrap_or_default().replace(':', "/"));
    let for_docker = json!([{"Config": path(&config), "Layers": [path(&layer)], "RepoTags": [format!("service-catalog:{VERSION}")]}]);
    fs::write(layout.join("manifest.json"), for_docker.to_string())?;
    fs::write(layout.join("index.json"), json!({"schemaVersion": 2, "manifests": [manifest]}).to_string())?;
    fs::write(layout.join("oci-layout"), json!({"imageLayoutVersion": "1.0.0"}).to_string())?;
    tar(&layout, &out.join(format!("service-catalog_{VERSION}_linux_{}.oci.tar", architecture())))
}

/// Moves a file into the layout, and returns its descriptor.
fn store(layout: &Path, file: &Path, media_type: &str) -> Result<Value> {
    let (digest, size) = (sha256(file)?, file.metadata()?.len());
    fs::rename(file, layout.join("blobs/sha256").join(&digest))?;
    Ok(json!({"mediaType": media_type, "digest": format!("sha256:{digest}"), "size": size}))
}

fn fill(root: &Path) -> Result<()> {
    for program in PROGRAMS.map(|name| crate::programs().join(name)) {
        copy_into(&root.join("usr/local/bin"), &program)?;
        for library in libraries(&program)? {
            let folder = Path::new(&library[1..]).parent().unwrap_or(Path::new(""));
            copy_into(&root.join(folder), Path::new(&library))?;
        }
    }
    copy_into(&root.join("usr/share/doc/service-catalog"), &xtask::workspace().join("LICENSE"))?;

    // The image gets Mozilla's root certificates, because the build machine's may include a private CA.
    let roots = webpki_root_certs::TLS_SERVER_ROOT_CERTS.iter().map(|root| pem::Pem::new("CERTIFICATE", root.to_vec()));
    fs::create_dir_all(root.join("etc/ssl/certs"))?;
    fs::write(root.join("etc/ssl/certs/ca-certificates.crt"), pem::encode_many(&roots.collect::<Vec<_>>()))?;
    Ok(fs::write(root.join("etc/nsswitch.conf"), "hosts: files dns\n")?)
}

/// The absolute paths of the shared libraries that a program loads. From 2.34, glibc needs no other library for DNS.
fn libraries(program: &Path) -> Result<Vec<String>> {
    let listing = Command::new("ldd").arg(program).env_remove("LD_LIBRARY_PATH").output()?;
    ensure!(listing.status.success(), "ldd cannot read {}", program.display());
    let listing = String::from_utf8(listing.stdout)?;
    let paths = listing.lines().filter_map(|line| line.split_whitespace().find(|word| word.starts_with('/')));
    Ok(paths.map(str::to_owned).collect())
}
