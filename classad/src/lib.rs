//! HTCondor's ClassAd language.
