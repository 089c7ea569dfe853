//! What Beam makes of a write: the shuffles, batches, requests and buffers of its file writers and BigQuery sinks. The
//! sizes are the defaults in Beam's source. Go's sinks are taken to be like Java's.

use super::fusion::{Collection, Fuser};
use super::keys::KeySpread;
use super::stage::Resident;
use super::task::{Action, Channel};
use crate::units::Rate;
use crate::{BigQueryMethod, Bytes, FileFormat, Origin, Refusal, Sdk, Seconds, Sink, Step};

const AVRO_BLOCK: Bytes = Bytes(64e3);
const JAVA_STREAMING_UPLOAD: Bytes = Bytes::MIB;
/// What one connection of the Storage Write API may hold in flight.
const IN_FLIGHT: Bytes = Bytes(100.0 * Bytes::MIB.0);

/// How a BigQuery sink sends its rows.
struct Requests {
    most_rows: f64,
    most_size: Bytes,
    at_once: f64,
}

impl Requests {
    fn of(method: BigQueryMethod, sdk: Sdk) -> Self {
        let (most_rows, most_size, at_once) = match (method, sdk) {
            (BigQueryMethod::StreamingInserts, Sdk::Python) => (500.0, Bytes::MIB * 9.0, 1.0),
            (BigQueryMethod::StreamingInserts, _) => (500.0, Bytes::MIB / 16.0, 3.0),
            (BigQueryMethod::FileLoads, _) => (500_000.0, Bytes::MIB * 64.0, 1.0),
            _ => (150_000.0, Bytes::MIB * 2.0, 1.0),
        };
        Self { most_rows, most_size, at_once }
    }

    fn rows(&self, size: Bytes) -> f64 {
        (self.most_size / size).floor().clamp(1.0, self.most_rows)
    }
}

impl Fuser<'_> {
    pub(super) fn write(
        &mut self,
        step: &Step,
        input: &Collection,
        shards: Option<u32>,
    ) -> Result<Collection, Refusal> {
        let written = match step.sink {
            Sink::BigQuery { method, sharded, max_buffering } => {
                self.before_bigquery(method, shards.filter(|_| !sharded), sharded, max_buffering, input)
            }
            _ if shards.is_some() => self.shard(input, shards),
            _ => self.fusable(input),
        };
        self.process(&written)?;
        match step.sink {
            Sink::Plain if step.call.is_some() => {}
            Sink::Plain => self.write_files(step, FileFormat::Text, &written),
            Sink::Files(format) => self.write_files(step, format, &written),
            Sink::BigQuery { method, .. } => self.send(step, method, &written),
        }
        Ok(written)
    }

    /// A shuffle to so many shards, or to as many as the runner likes.
    fn shard(&mut self, input: &Collection, shards: Option<u32>) -> Collection {
        match shards {
            Some(shards) => self.shuffle(input, Origin::Shards, Some(KeySpread::even(shards.into()))),
            None => self.shuffle(input, Origin::Reshuffle, None),
        }
    }

    /// The shuffle and the batches that come before a BigQuery sink's writer, where it has them.
    fn before_bigquery(
        &mut self,
        method: BigQueryMethod,
        shards: Option<u32>,
        sharded: bool,
        max_buffering: Option<Seconds>,
        input: &Collection,
    ) -> Collection {
        let (job, sdk) = (self.job, self.job.sdk_of(&self.job.steps[self.step]));
        let streams = !self.bounded(input);
        let (shards, usual_buffering) = match method {
            BigQueryMethod::StreamingInserts if sharded => (None, Seconds(0.2)),
            BigQueryMethod::StreamingInserts => {
                (shards.or(Some(if sdk == Sdk::Python { 501 } else { 50 })), Seconds::ZERO)
            }
            BigQueryMethod::StorageWrite if streams => (shards, Seconds(5.0)),
            BigQueryMethod::FileLoads if streams && (sharded || sdk != Sdk::Python) => (shards, Seconds(1.0)),
            _ => return self.fusable(input),
        };
        let sharded = self.shard(input, shards);
        if streams {
            let all = Rate(self.count(input));
            let automatic = || (input.size * all.0 / job.model.shard_speed).0.ceil().max(1.0);
            let each = (all / shards.map_or_else(automatic, f64::from)).max(Rate(f64::MIN_POSITIVE));
            let full = each.time_for(Requests::of(method, sdk).rows(input.size) - 1.0);
            let stated = max_buffering.filter(|_| method != BigQueryMethod::FileLoads);
            self.stages[sharded.parts[0].0].filling = full.min(stated.unwrap_or(usual_buffering));
            if method == BigQueryMethod::StorageWrite {
                let buffered = sharded.times(job.model.bigquery_buffered_share);
                self.add_to_all(&buffered, Action::Transfer { channel: Channel::WriteShuffle, size: input.size });
            }
        }
        sharded
    }

    fn send(&mut self, step: &Step, method: BigQueryMethod, rows: &Collection) {
        let (requests, size) = (Requests::of(method, self.job.sdk_of(step)), rows.size);
        if method == BigQueryMethod::FileLoads {
            // Rows reach the table at the next load, however soon their file was closed.
            if let (Sink::BigQuery { max_buffering: Some(period), .. }, false) = (step.sink, self.bounded(rows)) {
                rows.parts.iter().for_each(|&(stage, _)| self.stages[stage].until_visible = period);
            }
            if step.call.is_none() {
                return self.write_files(step, FileFormat::Text, rows);
            }
        }
        self.add_to_all(rows, Action::Requests { size, rows: requests.rows(size), at_once: requests.at_once });
        // In batch each bundle has a connection of its own. At least once, a worker has one for all.
        let own = method == BigQueryMethod::StorageWrite && self.bounded(rows);
        self.add_to_all(
            rows,
            Action::Buffer { size, most: if own { IN_FLIGHT } else { requests.most_size * requests.at_once } },
        );
        if method == BigQueryMethod::StorageWriteAtLeastOnce {
            let connection = Resident { step: self.step, per_worker: IN_FLIGHT, ..Resident::default() };
            rows.parts.iter().for_each(|&(stage, _)| self.stages[stage].residents.push(connection));
        }
    }

    fn write_files(&mut self, step: &Step, format: FileFormat, records: &Collection) {
        let (model, size) = (&self.job.model, records.size);
        let upload = match self.job.is_streaming() && self.job.sdk_of(step) == Sdk::Java {
            true => model.upload_buffer.min(JAVA_STREAMING_UPLOAD),
            false => model.upload_buffer,
        };
        let own = match format {
            FileFormat::Text | FileFormat::CompressedText => Bytes::ZERO,
            FileFormat::Avro => AVRO_BLOCK,
            FileFormat::Parquet => model.row_group_size,
        };
        self.add_to_all(
            records,
            Action::Transfer {
                channel: Channel::WriteFiles { compressed: format == FileFormat::CompressedText },
                size,
            },
        );
        self.add_to_all(records, Action::Buffer { size, most: upload + own });
    }
}
