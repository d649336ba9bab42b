# Four machines on Google Cloud. From the root of the checkout:
#   pip install google-api-python-client && ray up clusters/gcp.yaml
# They cost money until `ray down`. See docs/clusters.md.

max_workers: &workers 3
provider:
  type: gcp
  project_id: YOUR_PROJECT
  region: us-west1
  availability_zone: us-west1-a
available_node_types:
  head:
    resources: &resources {CPU: 8} # as many as the machine type has
    node_config: &machine
      machineType: n2-standard-8
      disks:
        - boot: true
          autoDelete: true
          type: PERSISTENT
          initializeParams:
            diskSizeGb: 50
            sourceImage: projects/ubuntu-os-cloud/global/images/family/ubuntu-2404-lts-amd64
  worker:
    min_workers: *workers
    max_workers: *workers
    resources: *resources
    node_config:
      <<: *machine

# Nothing below needs editing.

cluster_name: fedvec
head_node_type: head
auth:
  ssh_user: ubuntu
auth_mode: token

file_mounts:
  ~/fedvec-checkout: .
rsync_exclude: [.git]
rsync_filter: [.gitignore]

setup_commands:
  - bash ~/fedvec-checkout/clusters/install.sh ~/fedvec-venv
  # `ray exec` and `ray down` look for their commands on the PATH.
  - grep -qs fedvec-venv ~/.bashrc || echo 'PATH=~/fedvec-venv/bin:$PATH' >> ~/.bashrc
head_setup_commands:
  - ~/fedvec-venv/bin/pip install --quiet google-api-python-client
head_start_ray_commands:
  - bash ~/fedvec-checkout/clusters/start.sh head
worker_start_ray_commands:
  - bash ~/fedvec-checkout/clusters/start.sh worker "$RAY_HEAD_IP"

initialization_commands:
  - cloud-init status --wait || true
  - sudo apt-get update -q && sudo apt-get -o DPkg::Lock::Timeout=300 install -qy python3-venv
