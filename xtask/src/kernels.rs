//! Compiles every `.cu` file of the workspace to the `.ptx` file beside it.

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
use walkdir::WalkDir;

use crate::nvrtc::Nvrtc;
use crate::python::{Environment, Needs};
use crate::shell::{Run, root};

/// `compute_70` runs on every GPU from Volta on. Without fused multiply-adds, floating-point results
/// equal the CPU's.
const OPTIONS: &[&str] = &["--gpu-architecture=compute_70", "--fmad=false", "--std=c++17"];

const FIND_NVRTC: &str = "import importlib.metadata as m; \
    print(next(f.locate() for f in m.files('nvidia-cuda-nvrtc-cu12') if f.name in ('libnvrtc.so.12', 'nvrtc64_120_0.dll')))";

pub fn compile_all(only_check: bool) -> Result<()> {
    if !cfg!(all(target_arch = "x86_64", any(target_os = "linux", windows))) {
        ensure!(only_check, "NVRTC 12.0 exists only for x86-64 Linux and Windows");
        eprintln!("skipped the stale-PTX check: NVRTC 12.0 does not exist for this platform");
        return Ok(());
    }
    let library = Environment::with(Needs::Tools)?.python(["-c", FIND_NVRTC]).read()?;
    let nvrtc = Nvrtc::load(Path::new(library.trim()))?;
    let walk = WalkDir::new(root()).sort_by_file_name().into_iter();
    for entry in walk.filter_entry(|entry| {
        entry.file_name() != "target" && !entry.file_name().to_string_lossy().starts_with('.')
    }) {
        let source = entry?.into_path();
        // The benchmarks' CUDA programs are host programs, which nvcc builds where they run.
        if source.extension().is_none_or(|extension| extension != "cu")
            || source.starts_with(root().join("benchmarks"))
        {
            continue;
        }
        let (ptx, output) = (nvrtc.compile(&source, OPTIONS)?, source.with_extension("ptx"));
        if fs::read_to_string(&output).ok().as_ref() != Some(&ptx) {
            ensure!(!only_check, "{} is stale; run `cargo xtask kernels`", output.display());
            fs::write(&output, ptx)?;
            eprintln!("wrote {}", output.display());
        }
    }
    Ok(())
}
