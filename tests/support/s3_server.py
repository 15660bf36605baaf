"""SeaweedFS as an S3 server, on a host of its own that has only the loopback interface."""

import os
import subprocess
import sys

import psutil

SECRET = "test-secret-9f2c41"
ENVIRONMENT = {
    "AWS_ACCESS_KEY_ID": "test-key",
    "AWS_SECRET_ACCESS_KEY": SECRET,
    "AWS_REGION": "us-east-1",
    "AWS_ENDPOINT_URL": "http://127.0.0.1:8333",
    "AWS_EC2_METADATA_DISABLED": "true",
}
WAIT_UNTIL_READY = """
import os, time
from pyarrow import fs
endpoint = os.environ["AWS_ENDPOINT_URL"]
client = fs.S3FileSystem(endpoint_override=endpoint, region="us-east-1", allow_bucket_creation=True,
                         allow_delayed_open=True)
for attempt in range(100):
    try:
        client.create_dir("bucket")
        with client.open_output_stream("bucket/ready") as stream:
            stream.write(bytes(100_000))
        break
    except OSError:
        time.sleep(0.3)
else:
    raise TimeoutError
"""


class S3Server:
    def __init__(self, host, directory):
        self._host, self._directory = host, directory

    def start(self):
        options = ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-admin.ui=false", "-webdav=false"]
        options += [f"-{name}.localSocket={self._directory}/{name}.sock" for name in ("filer", "s3")]
        self._process = self.start_process("weed", "mini", f"-dir={self._directory}", *options, stdout=-3, stderr=-3)
        assert self.start_process(sys.executable, "-c", WAIT_UNTIL_READY).wait() == 0

    def stop(self):
        kill_command(self._process)

    def start_process(self, *command, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True} | options
        return psutil.Popen(self._host.wrap_command(*command), env=os.environ | ENVIRONMENT, **options)


def kill_command(process):
    """Kill the command that `nsenter` started."""
    for child in process.children():
        child.kill()
    process.communicate()
