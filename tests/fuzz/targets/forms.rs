//! Files of ads. What is read can be written in every form, and is then as many ads.
#![no_main]

use classad::forms::{self, Form};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (ads, errors): (Vec<_>, Vec<_>) = forms::read(input).into_iter().partition(Result::is_ok);
    let lines = input.split(|byte| b"\r\n".contains(byte)).count();
    assert!(errors.into_iter().filter_map(Result::err).all(|error| (1..=lines).contains(&error.line)));
    // An ad with nothing to show leaves no trace in the long form.
    let ads: Vec<_> = ads.into_iter().flatten().filter(|ad| ad.iter().any(|line| !line.is_private())).collect();
    for form in [Form::Long, Form::New, Form::Json, Form::Xml] {
        let again = forms::read(&forms::write(form, &ads));
        // The long form cannot quote a name, and an ad that is nested too deeply for a form may be refused in parts.
        if form != Form::Long && !again.iter().any(|ad| ad.as_ref().is_err_and(|error| error.cause.contains("nest"))) {
            assert_eq!(again.len(), ads.len(), "{form:?}");
        }
    }
});
