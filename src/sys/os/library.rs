//! C libraries that are loaded when first used, so that a host without them can still run the program.

/// Declares `struct Library` with these functions, and `Library::get()`, which loads the file once.
macro_rules! library {
    ($file:literal; $(fn $name:ident($($argument:ty),*) $(-> $result:ty)?;)*) => {
        struct Library {
            $($name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
            _loaded: libloading::Library,
        }

        impl Library {
            fn get() -> Result<&'static Self, String> {
                static LIBRARY: std::sync::OnceLock<Result<Library, libloading::Error>> = std::sync::OnceLock::new();
                // SAFETY: the file's name fixes its ABI, whose signatures these are, and it is never unloaded.
                let load = || unsafe {
                    let loaded = libloading::Library::new($file)?;
                    Ok(Self { $($name: *loaded.get(stringify!($name))?,)* _loaded: loaded })
                };
                LIBRARY.get_or_init(load).as_ref().map_err(|error| format!("cannot load {}: {error}", $file))
            }
        }
    };
}

pub(super) use library;
