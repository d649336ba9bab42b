# Four machines on AWS. From the root of the checkout:  pip install boto3 && ray up clusters/aws.yaml
# They cost money until `ray down`. See docs/clusters.md.

max_workers: &workers 3
provider:
  type: aws
  region: us-west-2
  availability_zone: us-west-2a # one zone: every slot sends messages between nodes
  cache_stopped_nodes: false
available_node_types:
  head:
    resources: {}
    node_config: &machine
      InstanceType: m7i.2xlarge
      ImageId: UBUNTU_24_04_AMI # Canonical's amd64 image for the region
      BlockDeviceMappings:
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 50, VolumeType: gp3, Encrypted: true}
  worker:
    min_workers: *workers
    max_workers: *workers
    resources: {}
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
  - ~/fedvec-venv/bin/pip install --quiet boto3
head_start_ray_commands:
  - bash ~/fedvec-checkout/clusters/start.sh head
worker_start_ray_commands:
  - bash ~/fedvec-checkout/clusters/start.sh worker "$RAY_HEAD_IP"

initialization_commands:
  - cloud-init status --wait || true
  - sudo apt-get update -q && sudo apt-get -o DPkg::Lock::Timeout=300 install -qy python3-venv
