//! The words of each choice in a scenario, with what they mean.

use dfsim_core::{BigQueryMethod, Emits, FileFormat, Sdk, View};

pub(crate) trait Word: Copy + PartialEq + 'static {
    /// Of several words with one meaning, the first is the standard one.
    const WORDS: &[(&str, Self)];

    fn word(self) -> &'static str {
        Self::WORDS.iter().find(|(_, meaning)| *meaning == self).expect("every meaning has a word").0
    }
}

macro_rules! words {
    (enum $choice:ident { $($($word:literal)|+ => $meaning:ident),* $(,)? }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub(crate) enum $choice { $($meaning),* }
        words!($choice { $($($word)|+ => $meaning),* });
    };
    ($choice:ident { $($($word:literal)|+ => $meaning:ident),* $(,)? }) => {
        impl Word for $choice {
            const WORDS: &[(&str, Self)] = &[$($(($word, Self::$meaning),)+)*];
        }
    };
}

words!(Sdk { "python" => Python, "java" => Java, "go" => Go });
words!(enum JobMode { "batch" => Batch, "streaming" => Streaming });
words!(enum Template { "none" => None, "classic" => Classic, "flex" => Flex });
words!(enum ModelPreset { "default" => Default, "ideal" => Ideal });
words!(enum Algorithm { "NONE" => None, "THROUGHPUT_BASED" | "BASIC" => ThroughputBased });
words!(enum StepKind {
    "read" => Read,
    "map" => Map,
    "group_by_key" => GroupByKey,
    "combine" => Combine,
    "group_into_batches" => GroupIntoBatches,
    "reshuffle" => Reshuffle,
    "flatten" => Flatten,
    "write" => Write,
});
words!(View { "singleton" => Singleton, "list" => List, "dict" => Dict, "iterable" => Iterable, "multimap" => Multimap });
words!(Emits { "keys" => Keys, "values" => Values });
words!(enum Dates { "day_first" => DayFirst, "month_first" => MonthFirst });
words!(enum Outcome { "succeeded" => Succeeded, "out_of_memory" => OutOfMemory });
words!(enum Via { "download" => Download, "fuse" => Fuse });
words!(FileFormat {
    "text" => Text,
    "avro" => Avro,
    "parquet" => Parquet,
    "snappy" => Avro,
    "gzip" | "bzip2" | "zstd" => CompressedText,
});
words!(BigQueryMethod {
    "bigquery_storage_write" => StorageWrite,
    "bigquery_storage_write_at_least_once" => StorageWriteAtLeastOnce,
    "bigquery_streaming_inserts" => StreamingInserts,
    "bigquery_file_loads" => FileLoads,
});
